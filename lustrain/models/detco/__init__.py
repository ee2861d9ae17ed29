"""DetCo: contrastive pretraining on global views and patches."""
