def twice(n: int):
    'Doubles it.'
    return 2 * n
