"""Live A/B tests: trials before an activation, and the watch after one."""
