"""A user's registered classes, handed from a worker to the learner that it starts.

The store holds only their names. The code comes from the worker's own memory, through a pipe.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack


def are_registered(names: Sequence[str]) -> bool:
    """Whether this process has all of these classes."""
    if not names:
        return True
    from thompsonlab.registry.components import COMPONENTS

    return set(names) <= COMPONENTS.keys()


def packed_classes(names: Sequence[str]) -> str | None:
    """These classes as text, or None if this process has not registered them all."""
    if not names:
        return ""
    import cloudpickle

    from thompsonlab.registry.components import COMPONENTS

    if not are_registered(names):
        return None
    classes = {name: COMPONENTS[name] for name in names}
    # By value, since importing the user's module again could start their whole application.
    homes = {kind.__module__ for kind in classes.values()} & sys.modules.keys()
    with ExitStack() as stack:
        for home in homes - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[home])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[home])
        return cloudpickle.dumps(classes).hex()


def register_packed(text: str) -> None:
    """Register what `packed_classes` gave."""
    if text:
        import cloudpickle

        from thompsonlab.registry.components import COMPONENTS

        COMPONENTS.update(cloudpickle.loads(bytes.fromhex(text)))
