"""The whole analysis of one data set, and its report."""

FILES = ("report.html", "genes.tsv", "predictions.tsv", "model.json")
