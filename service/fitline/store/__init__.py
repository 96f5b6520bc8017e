"""What is kept: records in a repository, files in the data folder, and the models that are being served."""
