"""Plan how many of a model's layers each GPU holds, and estimate and monitor their memory."""
