"""An average of classifiers over gene sets, set sizes and ways of treating correlation."""
