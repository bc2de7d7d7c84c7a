"""What a column's name says, for what its values cannot tell."""

import re

USER_NAMES = (
    *("user", "user_id", "visitor_id", "customer_id", "client_id", "uid", "visitor"),
    *("anonymous_id", "user_pseudo_id", "distinct_id", "member_id", "cookie_id"),
)
_HARM = re.compile(
    r"(?<!no )(?<!not )(?<!non )(?<!without )\b(bounce|churn|refund|error|crash|unsub|cancel"
    r"|complain|latency|abandon|fail|load (time|ms)|chargeback|(returns|returned|return rate)\b"
    r"|support|tickets? (opened|raised)|uninstall|opt(ed)? ?out|drop(ped)? ?(off|out)|exits?\b"
    r"|time ?out|spam|fraud|dispute|defect|incident|downgrade|dislike|downvote|decline|reject"
    r"|attrition|costs?\b|loss|no shows?\b|(wait|response) time|delay|escalat|deactivat)"
)


def words(name: str) -> str:
    """A name in lower case with single spaces, from snake_case, camelCase and the like."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def direction_question(*names: str) -> str | None:
    """More is better by default, which is no safe guess for a metric that is named for a harm."""
    harm = next((name for name in names if _HARM.search(words(name))), None)
    return harm and f"Less of “{harm}” may be better; say --direction lower, or --direction higher."
