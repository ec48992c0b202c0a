"""Adoption: someone else's model or score, and labelled rows, go in; a bundle comes out.

Read `adopter` first. `inputs` finds the model's columns in the rows, and encodes them as the model expects.
"""

from .adopter import Adoption, adopt, bundle_from_sklearn

__all__ = ["Adoption", "adopt", "bundle_from_sklearn"]
