"""Keeping a method's released name beside its present one."""


def share_method(kind: type, *names: str) -> None:
    """If the class defines a method under one of these names, give it the other names too."""
    defined = [name for name in names if name in vars(kind)]
    for name in set(names).difference(defined) if defined else ():
        setattr(kind, name, vars(kind)[defined[0]])
