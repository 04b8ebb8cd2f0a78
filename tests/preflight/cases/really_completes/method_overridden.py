"""The subclass overrides the method with the import."""


class Base:
    def go(self):
        import absent


class Derived(Base):
    def go(self):
        pass

    def run(self):
        self.go()


Derived().run()
