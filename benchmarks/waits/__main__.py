from benchmarks.waits.table import main

main()
