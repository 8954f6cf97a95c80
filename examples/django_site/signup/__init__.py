"""A minimal Django project: a sign-up view, and a task that follows its commit."""
