"""These commands test LLMs for memorisation, and handle their prompts and cached replies."""
