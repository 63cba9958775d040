"""What differs between providers and models: endpoints, prices, limits, arguments and faults."""
