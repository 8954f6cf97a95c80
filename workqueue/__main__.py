from workqueue.cli import main

main(prog_name="workqueue")
