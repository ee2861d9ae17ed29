"""Training and evaluating the B-line detector. Names load on first use, since importing torch takes seconds."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
