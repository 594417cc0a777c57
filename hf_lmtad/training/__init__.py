"""A corpus -> a calibrated checkpoint: split the data, fit a tokenizer, run Trainer, calibrate, save."""
