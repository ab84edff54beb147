from classguard_app.launch import main

main()
