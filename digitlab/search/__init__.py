"""Studies: what to train next, who trains it, and what came of it. Alone imports Optuna."""
