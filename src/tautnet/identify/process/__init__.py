"""Process models: a gain, a dead time and lags for each pair, beside a disturbance model."""
