"""Makes the sample meshes in this folder. Needs Gmsh: `pip install gmsh`."""

from pathlib import Path

import gmsh

occ = gmsh.model.occ


def lshape():
    """[-1, 1]² without the quadrant x > 0, y < 0."""
    occ.cut([(2, occ.addRectangle(-1, -1, 0, 2, 2))], [(2, occ.addRectangle(0, -1, 0, 1, 1))])
    finish(2, size=0.25)


def lshape_graded():
    """The L-shape, with cells that shrink toward the re-entrant corner."""
    lshape()
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.model.mesh.setSizeCallback(lambda dim, tag, x, y, *_: 0.02 + 0.25 * (x * x + y * y) ** 0.5)


def fichera():
    """[-1, 1]³ without the octant x, y, z > 0."""
    occ.cut([(3, occ.addBox(-1, -1, -1, 2, 2, 2))], [(3, occ.addBox(0, 0, 0, 1, 1, 1))])
    finish(3, size=0.8)


def square():
    occ.addRectangle(0, 0, 0, 1, 1)
    finish(2, size=0.15)


def cube():
    occ.addBox(0, 0, 0, 1, 1, 1)
    finish(3, size=0.4)


def plate():
    """[0, 2] × [0, 1] with two round holes."""
    holes = [(2, occ.addDisk(0.55, 0.5, 0, 0.25, 0.25)), (2, occ.addDisk(1.45, 0.5, 0, 0.2, 0.2))]
    occ.cut([(2, occ.addRectangle(0, 0, 0, 2, 1))], holes)
    finish(2, size=0.13)
    name("left", 1, inside=(0, 0, 0, 0, 1, 0))
    name("right", 1, inside=(2, 0, 0, 2, 1, 0))
    name("holes", 1, inside=(0.1, 0.1, 0, 1.9, 0.9, 0))


def bracket():
    """An angle bracket: a base with a bolt hole, and a wall that stands on it."""
    bolt = occ.addCylinder(1.3, 0.5, 0, 0, 0, 0.3, 0.25)
    base, _ = occ.cut([(3, occ.addBox(0, 0, 0, 2, 1, 0.3))], [(3, bolt)])
    occ.fragment(base, [(3, occ.addBox(0, 0, 0.3, 0.3, 1, 1.2))])
    finish(3, size=0.27, whole=False)
    name("base", 3, inside=(0, 0, 0, 2, 1, 0.3))
    name("wall", 3, inside=(0, 0, 0.3, 0.3, 1, 1.5))
    name("bottom", 2, inside=(0, 0, 0, 2, 1, 0))
    name("top", 2, inside=(0, 0, 1.5, 0.3, 1, 1.5))
    name("hole", 2, inside=(1, 0.2, 0, 1.6, 0.8, 0.3))


def finish(dim, size, whole=True):
    """Set the cell size and, if `whole`, put every cell in one region."""
    occ.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    gmsh.option.setNumber("Mesh.MeshSizeFromPoints", 0)
    if whole:
        tags = [tag for _, tag in gmsh.model.getEntities(dim)]
        gmsh.model.addPhysicalGroup(dim, tags, name="domain")


def name(label, dim, inside):
    """Make a group of the entities of one dimension that lie in a box."""
    box = [x - 1e-3 for x in inside[:3]] + [x + 1e-3 for x in inside[3:]]
    tags = [tag for _, tag in gmsh.model.getEntitiesInBoundingBox(*box, dim)]
    gmsh.model.addPhysicalGroup(dim, tags, name=label)


if __name__ == "__main__":
    for shape in (lshape, lshape_graded, fichera, square, cube, plate, bracket):
        gmsh.initialize()
        gmsh.option.setNumber("General.Verbosity", 2)
        gmsh.option.setNumber("Mesh.OptimizeNetgen", 1)
        gmsh.option.setNumber("Mesh.Smoothing", 5)
        shape()
        gmsh.model.mesh.generate()
        gmsh.write(str(Path(__file__).with_name(f"{shape.__name__}.msh")))
        gmsh.finalize()
