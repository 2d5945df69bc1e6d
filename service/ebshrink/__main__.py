from ebshrink.cli import command

command()
