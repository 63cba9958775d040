"""This package handles what differs between providers and models: endpoints, prices, limits and faults."""
