"""One Django project, which each `django.tasks` backend runs in turn."""
