from fedfair.cli.main import main

main()
