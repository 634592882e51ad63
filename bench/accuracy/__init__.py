"""cknn_train beside CatBoost, LightGBM and scikit-learn, for docs/training-accuracy.md."""
