"""Thompson sampling you can check.

The names in `__init__.pyi` are the public interface. Each is imported on first use, so that
importing the package is quick and loads no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
