"""Video captions that describe causes and temporal order (the CTRM paper). Equation numbers here are that paper's."""
