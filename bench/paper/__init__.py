"""The experiments of docs/accuracy.md.  Python loads and plots; cknn and SQL do the rest."""
