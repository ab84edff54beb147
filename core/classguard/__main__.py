from classguard.cli.launch import main

main()
