"""scikit-learn estimators and sweeps."""
