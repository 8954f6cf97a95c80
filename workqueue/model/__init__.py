"""What a task, limit and schedule may say, and what WorkQueue reports about them."""
