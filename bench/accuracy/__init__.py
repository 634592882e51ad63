"""cknn_train beside scikit-learn, for docs/training-accuracy.md."""
