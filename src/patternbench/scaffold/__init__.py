"""Making a project, and adding a data set with starter experiments to one."""
