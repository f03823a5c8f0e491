from sqmon.cli.main import main

main()
