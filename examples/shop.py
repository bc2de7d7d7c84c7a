"""A web app whose workers share one agent.

Run:  SHOP_STORE=shop.db gunicorn --workers 4 --preload --chdir examples shop:app
Then: GET /choose?user=ID gives a decision, and POST /reward?id=ID&reward=1 pays it.
"""

import json
import os
from urllib.parse import parse_qsl

import thompsonlab as tl

agent = tl.live(["red", "green", "blue"], store=os.environ["SHOP_STORE"], name="button")


def answer(path, query):
    if path == "/choose":
        decision = agent.choose(user=query.get("user"))
        return {"id": decision.id, "arm": decision.arm, "worker": os.getpid()}
    agent.reward(int(query["id"]), float(query["reward"]))
    return {}


def app(environ, start_response):
    try:
        status, body = (
            "200 OK",
            answer(environ["PATH_INFO"], dict(parse_qsl(environ["QUERY_STRING"]))),
        )
    except tl.StoreError:
        status, body = "503 Service Unavailable", {"error": "Try again."}
    except (KeyError, ValueError) as error:  # tl.InputError is a ValueError
        status, body = "400 Bad Request", {"error": str(error)}
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]
