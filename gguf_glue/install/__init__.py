"""Select a prebuilt llama-cpp-python wheel for this machine, and format install instructions."""
