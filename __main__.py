from rackwatch.cli.main import main

main(prog_name="rackwatch")
