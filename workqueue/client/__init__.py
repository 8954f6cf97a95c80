"""What an application uses: WorkQueue, task functions, handles and current_task()."""
