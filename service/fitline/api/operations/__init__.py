"""What the routes do, a file for each resource: look up what is stored, cost the task, and have it run."""
