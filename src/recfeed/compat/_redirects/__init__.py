"""With this folder on its path, a new interpreter imports recfeed's MXNet and GluonCV."""

import os

FOLDER = os.path.dirname(os.path.abspath(__file__))
