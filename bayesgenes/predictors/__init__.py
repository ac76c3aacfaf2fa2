"""scikit-learn estimators: classifiers, the gene selector, and saving and loading them."""
