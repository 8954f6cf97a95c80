"""What current_task() needs for step(), sleep(), receive() and map()."""
