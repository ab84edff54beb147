from classguard.cli.main import main

main()
