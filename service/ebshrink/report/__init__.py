"""What people look at: the plots, the HTML report and the upload page."""
