"""This package tracks the processes that workers start, and makes sure that none of them outlives its worker."""
