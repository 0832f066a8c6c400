"""Adapters from functions, scikit-learn pipelines and fine-tuned transformers models to `Detector`."""
