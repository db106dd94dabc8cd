from pathlib import Path

from setuptools import find_packages, setup

NAME = 'ros2_posenet'
COMMANDS = [
    'compare_trajectories',
    'estimate_bag',
    'evaluate_odometry',
    'evaluate_pose',
    'label_bags',
    'play_dive',
    'pose_estimator',
    'posenet_demo',
    'simulate_dive',
    'train_fusion',
    'train_odometry',
    'train_posenet',
]

setup(
    name=NAME,
    version='0.1.0',
    description='The 6-DoF pose of a subsea valve from a camera and an IMU, with no marker',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=[
        *find_packages(include=[NAME, f'{NAME}.*']),
        f'{NAME}_training',
        f'{NAME}_training.odometry',
    ],
    package_dir={f'{NAME}_training': 'training'},
    package_data={NAME: ['py.typed', 'demo_model/*', '*/*.html.j2', 'ros/*.xml']},
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        *(
            (f'share/{NAME}/{d}', sorted(map(str, Path(d).glob('*.*'))))
            for d in ('launch', 'config')
        ),
    ],
    install_requires=[
        'av>=12',
        'embreex>=4.4; platform_machine == "x86_64"',
        'h5py>=3.10',
        'jinja2>=3.1',
        'matplotlib>=3.8',
        'numpy>=1.26',
        'opencv-python-headless>=4.10',
        'pydantic>=2.7',
        'rosbags>=0.11.9',
        'ruamel.yaml>=0.18',
        'scipy>=1.11',
        'simplejpeg>=1.8',
        'threadpoolctl>=3',
        'tqdm>=4.66',
        'trimesh>=4',
        'tyro>=1.0',
    ],
    extras_require={
        'cpu': ['onnxruntime>=1.19'],
        'gpu': ['onnx', 'onnxruntime-gpu[cuda,cudnn]>=1.21'],
        'train': [
            'huggingface-hub',
            'lightning-fabric>=2.5',
            'onnx',
            'onnxscript',
            'safetensors',
            'tensorboard',
            'timm>=1.0.15',
            'torch>=2.9',
            'torchvision',
        ],
        'test': [
            'evo',
            'hypothesis',
            'poselib; platform_machine == "x86_64"',
            'pytest',
            'pytest-xdist',
        ],
        'lint': ['import-linter', 'mypy', 'ruff'],
    },
    entry_points={'console_scripts': [f'{name} = {NAME}.cli.{name}:main' for name in COMMANDS]},
)
