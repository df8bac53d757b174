from fedfair.cli import main

main()
