"""What all figures share: builds, servers, child processes, tables and charts."""
