"""On AWS, importing this registers the `smddp` back end. Our `collectives` hook has done that."""
