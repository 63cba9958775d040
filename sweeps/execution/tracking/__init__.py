"""This package keeps a sweep's runs in MLflow in step with the ledger, without holding up the driver."""
