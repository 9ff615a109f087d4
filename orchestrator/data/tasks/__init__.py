"""What labels mean under each `data.task`. Each file registers one in `data.labelling.TASKS`."""
