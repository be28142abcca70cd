"""What users do with stored runs: register, refit, rerun, compare and fine-tune."""
